"""What all parts of the config share."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Immutable, strict about unknown keys, and documented by the docstring under each field."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)
