from command import model_file, run

__all__ = ["model_file", "run"]
