# NIST's 2015 i-vector challenge: a ladder network, with and without each of its two terms.
#
#   make CORPUS=/corpora/ivec15-lre        the challenge itself
#   make DATA=speech.tsv                   its simulation, on an encoder's vectors of any speech
#   make VECTORS=ivectors.h5               the same on any labelled vectors
#
# LADDER="--config paper.toml" trains with the published settings, which takes hours.

LADDER ?= --backend ladder --folds 3
SYSTEMS ?= neither label-cost reconstruction ladder gaussian
FORCED = $(filter neither ladder,$(SYSTEMS))
REPORTED = $(SYSTEMS) $(FORCED:%=%-forced)
PARTS = $(EXP)/parts
TRAIN_DATA = $(PARTS)/train.h5
TEST_DATA = $(PARTS)/test.h5
AUDIT =

ifeq ($(CORPUS)$(DATA)$(VECTORS),)
$(error Give CORPUS=folder, DATA=list or VECTORS=artifact)
endif
include $(dir $(lastword $(MAKEFILE_LIST)))../common.mk

ifdef DATA

# `lid hide` keeps 23% of these languages out of training, which leaves the challenge's 50.
LANGUAGES ?= 65
MODEL ?= fast
VECTORS = $(EXP)/vectors.h5
commonest = $$(cut -f 3 $< | sed 1d | sort | uniq -c | sort -s -k 1,1nr | head -n $(LANGUAGES) | \
	sed 's/^ *[0-9]* //' | paste -sd , -)

$(eval $(call listed,all,$(DATA)))

$(LISTS)/chosen.tsv: $(LISTS)/all.tsv $(call setting,languages,$(LANGUAGES))
	$(LID) select $< --where "language=$(commonest)" -o $@

$(VECTORS): $(LISTS)/chosen.tsv $(call setting,model,$(MODEL))
	$(LID) embed $< --model $(MODEL) -o $@ $(RUN)

$(PARTS)/train.h5: $(VECTORS)

endif

ifdef CORPUS
SPLIT = prepare ivector-challenge "$(CORPUS)" $(if $(KEY),--key "$(KEY)")
else
SPLIT = hide "$(VECTORS)" $(HIDE:%=--languages %)
endif

$(PARTS)/train.h5: $(call newer,$(or $(CORPUS),$(VECTORS)),$(PARTS)/train.h5) \
		$(call setting,parts,$(CORPUS) $(KEY) $(VECTORS) $(HIDE))
	$(LID) $(SPLIT) -o $(@D)
$(PARTS)/test.h5: $(PARTS)/train.h5 ;

# With no label cost the network has no out-of-set output, and rejects by its doubt.
options.ladder = $(LADDER)
options.label-cost = $(LADDER) --reconstruction-cost 0
options.reconstruction = $(LADDER) --label-cost 0
options.neither = $(LADDER) --label-cost 0 --reconstruction-cost 0
options.gaussian = --backend gaussian
$(foreach name,$(SYSTEMS),$(eval $(call system,$(name),$(PARTS)/train.h5,$(PARTS)/test.h5,\
	--unlabelled $(PARTS)/dev.h5 --open-set $(options.$(name)))))

# The same models, made to reject the challenge's share of the test clips.
$(FORCED:%=$(EXP)/%-forced/scores.h5): $(EXP)/%-forced/scores.h5: $(EXP)/%/model.h5 $(TEST_DATA)
	$(LID) score $^ --other-share 0.23 -o $@ $(RUN)

# The report needs the test key. Without it, run `make submission`.
.PHONY: submission
all submission: $(EXP)/submission.txt
$(EXP)/submission.txt: $(EXP)/ladder/scores.h5
	$(LID) export ivector-challenge $< --data $(TEST_DATA) -o $@
