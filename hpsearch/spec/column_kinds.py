"""The registry of column kinds. It holds paths, so that checking a study imports none of them."""

COLUMN_KINDS = {
    "boolean": "hpsearch.data.columns.boolean:BooleanKind",
    "date": "hpsearch.data.columns.date:DateKind",
    "numeric": "hpsearch.data.columns.numeric:NumericKind",
    "categorical": "hpsearch.data.columns.categorical:CategoricalKind",
    "text": "hpsearch.data.columns.text:TextKind",
}
"""Name -> a subclass of `ColumnKind`, in the order in which they are tried on a column.

`categorical` takes whatever is left, so a kind below it is used only where a study names it. Text
is the exception: `Features` tries it on categorical columns, since only a feature can be text.
"""
