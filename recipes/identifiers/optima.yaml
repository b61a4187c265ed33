# After Optima, second in ChinaVoices 2026 identification: several FireRedLID layers, with extra losses for
# characters, acoustic units and dialect family, and several versions of the audio combined.
#
#   fangyan train-identifier REFERENCE_SET --recipe recipes/identifiers/optima.yaml -o optima
#   fangyan identify EVALUATION_SET --identifier optima --views 4 --format challenge -o submission
#
# Where it departs from the published method:
# - The organisers' paper names the techniques but gives no values, so every number here is our choice.
# - Acoustic units are k-means clusters of the lowest layer read, not those of a separate model.
# - Versions of the audio are fused by their scores.
model: firered-lid
back_end: neural
layers: 7,10,13,16
unfreeze: 4  # Wants a GPU. With 0, the head trains from cached features.
views: 2
epochs: 8
hard_negatives: 0.5
family_loss: 0.2
character_loss: 0.2
unit_loss: 0.1
