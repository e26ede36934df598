"""Language models: their prompts as tokens, and the probability of an answer under each."""
