"""JSON Schemas of the record format, installed as `glyphaudit.schemas`."""
