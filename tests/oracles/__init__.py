"""Random checkpoints in the published layouts, and the makers' own code to run them.

Writing a checkpoint needs none of the makers' packages. `load` skips the test when one is missing:
`pip install --no-deps -r tests/oracles/requirements.txt` brings them.
"""
