# Time, memory and accuracy of each i-vector solver, by block size, tolerance and sweeps
# (Cumani et al. 2012).
#
#   make TRAIN=train.tsv TEST=test.tsv

GOAL = results.txt
SWEEP = $(BLOCKS:%=--blocks %) $(TOLERANCES:%=--tolerances %) $(SWEEPS:%=--sweeps %)

include $(dir $(lastword $(MAKEFILE_LIST)))../two-lists.mk

$(eval $(call system,ivector,$(STAGES)/ivectors.h5,$(STAGES)/test-feats.h5,--system ivector))

$(EXP)/results.txt: $(EXP)/ivector/model.h5 $(STAGES)/test-feats.h5 $(call setting,sweep,$(SWEEP))
	$(LID) sweep $(filter %.h5,$^) $(SWEEP) -o $(EXP)/sweep.svg $(RUN) > $@
	@cat $@
