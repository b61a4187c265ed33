"""Name the Chinese dialect in a recording and write down what was said."""
