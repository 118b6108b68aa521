"""From values to money."""
