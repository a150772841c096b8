"""Jinja2 templates that are safe to take from a file."""

from harnest._templates.template import Reference, Template, TemplateError

__all__ = ["Reference", "Template", "TemplateError"]
