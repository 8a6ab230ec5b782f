"""The procedures for a model that is known, in whole or in part."""
