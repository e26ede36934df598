"""scikit-learn, and whatever follows its conventions."""
