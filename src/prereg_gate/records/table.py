from .stage_arrays import RecordGroup, StageArrays  # TRANSITIONAL: the whole module
from .stage_arrays import narrowed as narrowed

Table = StageArrays
Batch = RecordGroup
