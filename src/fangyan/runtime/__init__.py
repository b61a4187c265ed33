"""Fast CPU and CUDA forms of the modules in `fangyan.nn`."""
