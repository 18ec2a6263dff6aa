"""The kinds of feature. A new one is a file with a `ColumnBlock` or a `FileBlock`, named here."""

from typing import get_args

from pgcl_dist.tables.features import categories, feature_ids, feature_values, matrix, numbers, text
from pgcl_dist.tables.features.block import ColumnBlock, FileBlock

# In the order of the store's columns. Of those that suit a column, the last gets it.
AnyBlock = (
    numbers.Numbers
    | categories.Categories
    | text.Text
    | feature_ids.FeatureIds
    | feature_values.FeatureValues
    | matrix.GivenMatrix
)

COLUMN_KINDS: list[type[ColumnBlock]] = [kind for kind in get_args(AnyBlock) if issubclass(kind, ColumnBlock)]
FILE_KINDS: list[type[FileBlock]] = [kind for kind in get_args(AnyBlock) if issubclass(kind, FileBlock)]
