from .boxes import Box as Box
from .continuations import Continuation as Continuation
from .continuations import Contrast as Contrast
from .regions import Region as Region
from .similarity import Similarity as Similarity
from .spans import Span as Span
from .tags import Word as Word
from .zero_shot import ZeroShot as ZeroShot
