# The stages from the lists to i-vectors, for the recipes whose systems share them.

STAGES = $(EXP)/stages

$(STAGES)/train-feats.h5 $(STAGES)/test-feats.h5: $(STAGES)/%-feats.h5: $(LISTS)/%.tsv \
		$(call setting,features,$(FEATURES))
	$(LID) extract $< $(FEATURES:%=--features %) -o $@ $(RUN)

$(STAGES)/ubm.h5: $(STAGES)/train-feats.h5 $(call setting,components,$(COMPONENTS))
	$(LID) ubm $< -o $@ $(COMPONENTS:%=--components %) $(RUN)

$(STAGES)/stats.h5: $(STAGES)/ubm.h5 $(STAGES)/train-feats.h5
	$(LID) stats $^ -o $@ $(RUN)

$(STAGES)/tv.h5: $(STAGES)/ubm.h5 $(STAGES)/stats.h5 $(call setting,rank,$(RANK))
	$(LID) tv $(filter %.h5,$^) -o $@ $(RANK:%=--rank %) $(RUN)

$(STAGES)/ivectors.h5: $(STAGES)/tv.h5 $(STAGES)/stats.h5
	$(LID) ivectors $^ -o $@ $(RUN)
