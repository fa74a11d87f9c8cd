"""Finding moments in captioned videos from a few words."""
