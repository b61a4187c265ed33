"""From files to samples, speech segments and features."""
