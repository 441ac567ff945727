# Rebuilds what ships here. From the checkout: make -C models baseline, or make -C models ad-yolo-plus.
# Steps are kept in work/, and an interrupted one resumes. Delete work/ to start from nothing.
AD_YOLO := $(abspath ../.venv/bin/ad-yolo)
WORK := ../work
IN_WORK := mkdir -p $(WORK) && cd $(WORK) &&

.PHONY: baseline ad-yolo-plus tools
baseline ad-yolo-plus: %: $(WORK)/%/recipe.json $(WORK)/%.png
	cp $(WORK)/$@/model.onnx $(WORK)/$@/model.pt $@/
	cp $(WORK)/$@.png $@/patch.png

tools:
	$(MAKE) -C .. .venv/has-tests

# Seeds below 1000 are never recorded: they are for tuning and testing.
$(WORK)/wide/data.yaml: | tools
	$(IN_WORK) $(AD_YOLO) record --seed 1000 --rounds 300 --fov-deg 55 --out wide
$(WORK)/near/data.yaml: | tools
	$(IN_WORK) $(AD_YOLO) record --seed 2000 --rounds 150 --out near
$(WORK)/far/data.yaml: | tools
	$(IN_WORK) $(AD_YOLO) record --seed 3000 --rounds 150 --distance-m 12 --out far
$(WORK)/both.yaml: $(WORK)/near/data.yaml $(WORK)/far/data.yaml
	printf 'train: [near/images/train, far/images/train]\nnames: [car, truck, person]\nsimulator: built-in\n' > $@

$(WORK)/first/recipe.json: $(WORK)/wide/data.yaml
	$(IN_WORK) $(AD_YOLO) train --method standard --data wide --input-size 320x256 --steps 4000 --out first
$(WORK)/baseline/recipe.json: $(WORK)/first/recipe.json $(WORK)/both.yaml
	$(IN_WORK) $(AD_YOLO) train --method standard --weights first --data both.yaml --input-size 384x288 --steps 1200 --out baseline
$(WORK)/ad-yolo-plus/recipe.json: $(WORK)/baseline/recipe.json
	$(IN_WORK) $(AD_YOLO) train --method ad-yolo-plus --weights baseline/model.pt --data both.yaml --steps 2400 --out ad-yolo-plus

$(WORK)/%.png: $(WORK)/%/recipe.json
	$(IN_WORK) $(AD_YOLO) patch --weights $*/model.onnx --data far --steps 3000 --seed 1 --out $*.png
