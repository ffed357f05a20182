# Cavg against training time for each SVM solver, at 3, 10 and 30 s (Cumani et al. 2010).
#
#   make TRAIN=train.tsv TEST=test.tsv

RACES ?= gsv-svm unbalanced pushed-gmm phonotactic
DURATIONS ?= 3,10,30
# Seconds for each solver in each race.
LIMIT ?= 60
GOAL = results.txt

include $(dir $(lastword $(MAKEFILE_LIST)))../two-lists.mk

# The solvers are timed, so nothing runs beside them.
.NOTPARALLEL:

# Learned units need more Gaussians than supervectors do, so they get a UBM of their own.
from = $(STAGES)/$(if $(filter phonotactic,$1),train-feats,stats).h5
options = --system $(patsubst unbalanced,gsv-svm --no-balance,$1)

$(RACES:%=$(EXP)/%.txt): $(EXP)/%.txt: $(STAGES)/stats.h5 $(STAGES)/test-feats.h5 \
		$(call setting,limit,$(LIMIT))
	$(LID) solvers $(call from,$*) --test $(STAGES)/test-feats.h5 $(call options,$*) \
		--seconds $(LIMIT) -o $(EXP)/$*.svg $(RUN) > $@

$(EXP)/results.txt: $(RACES:%=$(EXP)/%.txt) $(call setting,races,$(RACES))
	for race in $(RACES); do echo "$$race:" && cat $(EXP)/$$race.txt && echo; done > $@
	@cat $@
