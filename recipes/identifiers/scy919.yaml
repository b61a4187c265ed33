# After scy919, first in ChinaVoices 2026 identification: inner layers of two frozen encoders, into TabPFN.
#
#   fangyan train-identifier REFERENCE_SET --recipe recipes/identifiers/scy919.yaml -o scy919
#   fangyan identify EVALUATION_SET --identifier scy919 --format challenge -o submission
#
# Where it departs from the published method:
# - The organisers' paper does not name the layers, so cross-validation chooses them.
# - It does not say how features were reduced or 16 classes handled. See docs/identification.md for our way.
# - Changed views are ours. Set views to 0 to train on the clips alone.
model: [firered-lid, dolphin-cn-small]
back_end: tabpfn
