"""Which sources made a language model write each sentence of its answer."""
