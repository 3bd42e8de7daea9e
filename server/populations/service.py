"""Each protocol's latest learned priors. A session copies them when it starts."""

from pydantic import TypeAdapter
from sqlalchemy import Connection, bindparam, select

from tradeoff.design.session.plan import PopulationPriors
from tradeoff.design.study.measurement import MAX_PRIOR_SD, Gaussian
from tradeoff.models.choice.priors import PopulationPrior
from tradeoff.server.context import AppContext
from tradeoff.server.storage.tables import populations
from tradeoff.server.studies.service import get_study

PRIOR_ADAPTER = TypeAdapter(PopulationPrior)
PRIORS_BY_BLOCK_ADAPTER: TypeAdapter[PopulationPriors] = TypeAdapter(PopulationPriors)

_PRIORS_QUERY = select(*populations.c["block", "prior"]).where(
    populations.c.protocol_id == bindparam("id")
)


def read_learned_priors(connection: Connection, protocol_id: int) -> PopulationPriors:
    rows = connection.execute(_PRIORS_QUERY, {"id": protocol_id})
    return {block: PRIOR_ADAPTER.validate_json(prior) for block, prior in rows if prior}


def get_study_populations(context: AppContext, slug: str) -> dict[str, dict[str, Gaussian]]:
    """Return the current protocol's learned priors, in the format of a study file's
    `population`."""
    protocol = get_study(context, slug).protocol
    with context.database.read() as connection:
        priors = read_learned_priors(connection, protocol.id)
    return {
        block.label: {
            name: Gaussian(mean=round(mean, 3), sd=min(round(sd, 3), MAX_PRIOR_SD))
            for name, mean, sd in zip(block.compiled.parameters, prior.mean, prior.sd, strict=True)
        }
        for block in protocol.study.choice_blocks
        if (prior := priors.get(block.label))
    }
