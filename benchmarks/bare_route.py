"""The baseline for benchmarks.round_trip: a FastAPI route that makes one durable write."""

import os

from fastapi import FastAPI
from pydantic import BaseModel
from sqlalchemy import Column, Double, Integer, MetaData, Table, Text, insert

from tradeoff.server.storage.database import Database

database = Database(os.environ["TRADEOFF_DATABASE_URL"])
answers = Table(
    "bare_answers",
    MetaData(),
    Column("id", Integer, primary_key=True),
    Column("choice", Text),
    Column("rt_ms", Double),
)
answers.create(database.engine)
insert_statement = insert(answers)
app = FastAPI()


class AnswerBody(BaseModel):
    choice: str
    rt_ms: float


@app.put("/answer")
def store_answer(body: AnswerBody):
    with database.engine.begin() as connection:
        connection.execute(insert_statement, {"choice": body.choice, "rt_ms": body.rt_ms})
    return {"ok": True}
