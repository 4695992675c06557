"""Search spaces: reading, overriding and drawing from them."""
