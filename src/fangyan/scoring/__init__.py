"""Character error rate, dialect accuracy and their analysis. Nothing here imports torch."""

from fangyan.scoring.alignment import align
from fangyan.scoring.evaluation import evaluate, score_files
from fangyan.scoring.inputs import Inputs, Row
from fangyan.scoring.results import Evaluation, Scores

__all__ = ["Evaluation", "Inputs", "Row", "Scores", "align", "evaluate", "score_files"]
