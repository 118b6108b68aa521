"""From trained models to utilities, their resamples, and the scores of the delivered one."""
