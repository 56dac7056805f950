"""The report's templates, installed as `glyphaudit.templates`."""
