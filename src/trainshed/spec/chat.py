"""OpenAI's chat API, as far as an inference job speaks it."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from trainshed.spec.fields import Input, Number, Positive, Whole, key_error
from trainshed.spec.replies import Reply

#: Clients send these unasked. Each is taken only with a value that changes nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "logit_bias": ({},),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
    "tools": ([],),
    "tool_choice": ("none", "auto"),
    "store": (False,),
}
_WITHOUT_EFFECT = ("user", "metadata", "safety_identifier", "prompt_cache_key", "service_tier", "parallel_tool_calls")


def _join_parts(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    if not all(isinstance(p, dict) and p.get("type") == "text" and isinstance(p.get("text"), str) for p in content):
        raise ValueError("only parts of the type 'text' are supported. Images, sound and files are never fetched")
    return "\n".join(part["text"] for part in content)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class ChatMessage(Input):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[str, BeforeValidator(_join_parts, json_schema_input_type=str | list[dict[str, str]])]
    name: str | None = None
    """Has no effect."""

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, data: Any) -> Any:
        # A message that an OpenAI client hands back has `tool_calls`, `refusal` and more, all empty.
        return {k: v for k, v in data.items() if v or k in cls.model_fields} if isinstance(data, dict) else data


class StreamOptions(Input):
    include_usage: bool = False
    include_obfuscation: bool = False
    """Has no effect."""


class ChatRequest(Input):
    model: str
    """`after` or `before`."""
    messages: Annotated[list[ChatMessage], Field(min_length=1)]
    max_completion_tokens: Positive | None = None
    """An answer also ends where the model's context is full."""
    max_tokens: Positive | None = None
    """The older name of `max_completion_tokens`."""
    temperature: Annotated[Number, Field(ge=0, le=2)] = 1
    """0 is greedy."""
    top_p: Annotated[Number, Field(ge=0, le=1)] = 1
    seed: Annotated[Whole, Field(ge=-(2**63), le=2**63 - 1)] | None = None
    stop: Annotated[
        list[Annotated[str, Field(min_length=1, max_length=1000)]],
        Field(max_length=16),
        BeforeValidator(_listed, json_schema_input_type=list[str] | str),
    ] = Field(default_factory=list)
    stream: bool = False
    stream_options: StreamOptions = Field(default_factory=StreamOptions)

    @model_validator(mode="before")
    @classmethod
    def _drop_neutral(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key, values in _NEUTRAL.items():
            if data.get(key) not in (None, *values):
                raise key_error(key, "an inference job does not support this setting. Leave it out")
        return {k: v for k, v in data.items() if v is not None and k not in _NEUTRAL and k not in _WITHOUT_EFFECT}

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        roles = [turn["role"] for turn in self.turns()]
        dialogue = roles[1:] if roles[0] == "system" else roles
        if "system" in dialogue:
            raise key_error("messages", "a system message follows the conversation's start. Put it first")
        if not dialogue or {dialogue[0], dialogue[-1]} != {"user"}:
            raise key_error("messages", "the conversation must begin and end with a message of the role 'user'")
        return self

    def turns(self) -> list[dict[str, str]]:
        """Neighbours of one role are joined, since chat templates want the roles to alternate."""
        turns: list[dict[str, str]] = []
        for message in self.messages:
            role = "system" if message.role == "developer" else message.role
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += f"\n\n{message.content}"
            else:
                turns.append({"role": role, "content": message.content})
        return turns


class TokenUsage(Reply):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class AssistantMessage(Reply):
    role: str = "assistant"
    content: str


class Choice(Reply):
    index: int = 0
    message: AssistantMessage
    finish_reason: str
    """`stop`, or `length` for an answer that was cut off."""


class ChatCompletion(Reply):
    id: str
    object: str = "chat.completion"
    created: int
    model: str
    choices: list[Choice]
    usage: TokenUsage


class Delta(Reply):
    role: str | None = None
    content: str | None = None


class ChunkChoice(Reply):
    index: int = 0
    delta: Delta
    finish_reason: str | None = None


class ChatChunk(Reply):
    id: str
    object: str = "chat.completion.chunk"
    created: int
    model: str
    choices: list[ChunkChoice]
    usage: TokenUsage | None = None


class ServedModel(Reply):
    id: str
    """`after` or `before`."""
    object: str = "model"
    created: int
    owned_by: str
    description: str


class ServedModels(Reply):
    object: str = "list"
    data: list[ServedModel]
