"""Checks the request bodies on stdin against the vendors' SDK types. Unknown fields do not fit."""

import json
import sys
import types
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Required, Union, get_args, get_origin

from anthropic.types.message_create_params import MessageCreateParamsStreaming
from google.genai import types as google
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import BaseModel, ValidationError
from typing_extensions import get_type_hints, is_typeddict


class GenerateContent(BaseModel, extra="forbid"):
    contents: list[google.Content]
    systemInstruction: google.Content
    tools: list[google.Tool]
    toolConfig: google.ToolConfig
    generationConfig: google.GenerationConfig


def fits(value: object, kind: object) -> bool:
    """Pydantic would let a TypedDict have unknown keys, and would not look inside an Iterable."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Annotated, Required):
        return fits(value, arguments[0])
    if origin in (Union, types.UnionType):
        return any(fits(value, choice) for choice in arguments)
    if origin is Literal:
        return value in arguments
    if origin is dict:
        return isinstance(value, dict) and all(fits(item, arguments[1]) for item in value.values())
    if origin in (list, Iterable):
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    if is_typeddict(kind):
        fields = get_type_hints(kind, include_extras=True)
        required = {name for name, field in fields.items() if get_origin(field) is Required}
        return (
            isinstance(value, dict)
            and required <= value.keys() <= fields.keys()
            and all(fits(item, fields[name]) for name, item in value.items())
        )
    return origin is None and isinstance(kind, type) and isinstance(value, (int, float) if kind is float else kind)


def judge(case: dict[str, Any]) -> bool:
    if case["type"] != "google":
        kinds = {
            "openai-compatible": CompletionCreateParamsStreaming,
            "openai": ResponseCreateParamsStreaming,
            "anthropic": MessageCreateParamsStreaming,
        }
        return fits(case["body"], kinds[case["type"]])
    try:
        GenerateContent.model_validate_json(json.dumps(case["body"]))
    except ValidationError as error:
        if case["fits"]:
            print(error, file=sys.stderr)
        return False
    return True


for case in json.load(sys.stdin):
    if judge(case) != case["fits"]:
        sys.exit(f"misjudged: {json.dumps(case)}")
