from .boxes import Box as Box
from .regions import Region as Region
