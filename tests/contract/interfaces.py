"""The HTTP API and the command line, each flattened to a set of one-line facts."""

from importlib.metadata import entry_points

from typer.main import get_command


def list_schema_facts(prefix, schema):
    if "type" in schema:
        yield f"{prefix} is {schema['type']}"
    for value in [*schema.get("enum", []), *([schema["const"]] if "const" in schema else [])]:
        yield f"{prefix} may be {value!r}"
    for name, child in schema.get("properties", {}).items():
        yield f"{prefix}.{name}"
        yield from list_schema_facts(f"{prefix}.{name}", child)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from list_schema_facts(f"{prefix}[]", schema[key])
    for key in ("anyOf", "oneOf", "allOf"):
        for child in schema.get(key, []):
            yield from list_schema_facts(prefix, child)


def list_operations(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield f"{method.upper()} {path}", operation


def list_api_facts(document):
    facts = set()
    for route, operation in list_operations(document):
        facts.add(f"{route} id {operation['operationId']}")
        for parameter in operation.get("parameters", []):
            prefix = f"{route} {parameter['in']} {parameter['name']}"
            facts |= {prefix, *list_schema_facts(prefix, parameter["schema"])}
        messages = operation["responses"] | {"body": operation.get("requestBody", {})}
        facts |= {f"{route} {status}" for status in operation["responses"]}
        for label, message in messages.items():
            for media_type, content in message.get("content", {}).items():
                prefix = f"{route} {label} {media_type}"
                facts |= {prefix, *list_schema_facts(prefix, content.get("schema", {}))}
    for name, schema in document["components"]["schemas"].items():
        facts |= {name, *list_schema_facts(name, schema)}
    return sorted(facts)


def list_required_inputs(document):
    """For each route, and each schema that a request body can hold, the names that it requires."""
    required = {}

    def visit_schema(name, schema):
        if isinstance(schema, list):
            for child in schema:
                visit_schema(name, child)
        elif isinstance(schema, dict):
            target = str(schema.get("$ref", "")).rpartition("/")[2]
            if target and target not in required:
                required[target] = []
                visit_schema(target, document["components"]["schemas"][target])
            if isinstance(schema.get("required"), list):
                required[name] += schema["required"]
            visit_schema(name, list(schema.values()))

    for route, operation in list_operations(document):
        body = operation.get("requestBody", {})
        required[route] = [p["name"] for p in operation.get("parameters", []) if p.get("required")]
        required[route] += ["a body"] if body.get("required") else []
        visit_schema(route, body)
    return required


def describe_commands(command=None, name="tradeoff"):
    """Each command's options, positional argument count and required parameter count."""
    if command is None:
        command = get_command(entry_points(group="console_scripts")["tradeoff"].load())
    options = [p for p in command.params if p.param_type_name == "option"]
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    commands = {
        name: {
            "options": {flag: p.is_flag for p in options for flag in p.opts + p.secondary_opts},
            "argument_count": len(arguments),
            "required_count": sum(p.required for p in command.params),
        }
    }
    for child_name, child in getattr(command, "commands", {}).items():
        commands |= describe_commands(child, f"{name} {child_name}")
    return commands
