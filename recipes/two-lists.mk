# The start of a recipe that takes TRAIN and TEST as they are, and runs the stages on them.

ifeq ($(and $(TRAIN),$(TEST)),)
$(error Give TRAIN=list and TEST=list)
endif
RECIPES := $(dir $(lastword $(MAKEFILE_LIST)))
include $(RECIPES)common.mk $(RECIPES)stages.mk

$(eval $(call listed,train,$(TRAIN)))

ifeq ($(DURATIONS),)
$(eval $(call listed,test,$(TEST)))
else
$(LISTS)/test.tsv: $(call newer,$(TEST),$(LISTS)/test.tsv) $(call setting,test,$(TEST) $(DURATIONS))
	$(LID) cut "$(TEST)" --seconds $(DURATIONS) -o $@ $(RUN)
endif
