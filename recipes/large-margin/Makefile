# HMMs trained by each large-margin criterion, beside maximum likelihood (Li and Jiang's survey).
#
#   make TRAIN=train.tsv TEST=test.tsv
#
# lme-sdp needs the `sdp` extra.

CRITERIA ?= ml lme-local lme-joint lme-sdp relative sme
REPORTED = $(CRITERIA)
AUDIT =

include $(dir $(lastword $(MAKEFILE_LIST)))../two-lists.mk

widths = $(if $(filter sme,$1),$(MARGIN:%=--margin %),$(if $(filter ml,$1),,$(EPSILON:%=--epsilon %)))
options = --system margin-hmm --criterion $1 $(call widths,$1) \
	$(COMPONENTS:%=--components %) $(FOLDS:%=--folds %)
$(foreach name,$(CRITERIA),$(eval \
	$(call system,$(name),$(STAGES)/train-feats.h5,$(STAGES)/test-feats.h5,$(call options,$(name)))))

all: $(EXP)/margins.svg
$(EXP)/margins.svg: $(CRITERIA:%=$(EXP)/%/model.h5) $(call setting,criteria,$(CRITERIA))
	$(LID) margins $(filter %.h5,$^) -o $@
