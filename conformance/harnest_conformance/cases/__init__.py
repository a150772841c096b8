"""The cases, one module for each group of rules."""

from harnest_conformance._assertions import rewrite_asserts_in

rewrite_asserts_in(__name__)
