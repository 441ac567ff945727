# Rebuilds what ships here. From the checkout: make -C models baseline, or make -C models ad-yolo-plus.
# Steps are kept in work/, and an interrupted one resumes. Delete work/ to start from nothing.
WORK := ../work
RUN := mkdir -p $(WORK) && cd $(WORK) && $(abspath ../.venv/bin/ad-yolo)
BASELINE := $(WORK)/baseline/recipe.json

.PHONY: baseline ad-yolo-plus tools
.SECONDARY:

baseline: $(WORK)/moving.png $(WORK)/static.png $(WORK)/car.png
	cp $(WORK)/baseline/model.onnx $(WORK)/baseline/model.pt baseline/
	cp $(WORK)/moving.png baseline/patch.png
	cp $(WORK)/static.png baseline/patch-drone-static.png
	cp $(WORK)/car.png baseline/patch-car-moving.png

ad-yolo-plus: $(WORK)/plus.png
	cp $(WORK)/plus/model.onnx $(WORK)/plus/model.pt ad-yolo-plus/
	cp $(WORK)/plus.png ad-yolo-plus/patch.png

tools:
	$(MAKE) -C .. .venv/has-tests

# Data. Seeds below 1000 are never recorded: they are for tuning and testing.
$(WORK)/wide/data.yaml: | tools
	$(RUN) record --seed 1000 --rounds 300 --fov-deg 55 --distance-m 8 --out wide
$(WORK)/near/data.yaml: | tools
	$(RUN) record --seed 2000 --rounds 150 --distance-m 8 --out near
$(WORK)/far/data.yaml: | tools
	$(RUN) record --seed 3000 --rounds 150 --distance-m 12 --out far

# The images of near and far whose names hold a word: all, or those of some scenarios.
word_both :=
word_moving := -moving-
word_static := -static-
word_car := car-moving-
$(patsubst %,$(WORK)/%.yaml,both moving static car): $(WORK)/%.yaml: $(WORK)/near/data.yaml $(WORK)/far/data.yaml
	cd $(WORK) && ls near/images/train/*$(word_$*)* far/images/train/*$(word_$*)* > $*.txt
	printf 'train: $*.txt\nnames: [car, truck, person]\nsimulator: built-in\n' > $@

# The baseline: small crops first, because they are quick, and the full height last.
$(WORK)/first/recipe.json: $(WORK)/wide/data.yaml
	$(RUN) train --method standard --data wide --input-size 320x256 --crop 192 --steps 4000 --out first
$(WORK)/second/recipe.json: $(WORK)/first/recipe.json $(WORK)/both.yaml
	$(RUN) train --method standard --weights first --data both.yaml --input-size 384x288 --crop 224 --steps 1200 --out second
$(BASELINE): $(WORK)/second/recipe.json
	$(RUN) train --method standard --weights second --data near --steps 600 --seed 2 --out baseline

# Its patches: a general one, then one for the sizes at which each scenario shows the target.
$(WORK)/general.png: $(BASELINE)
	$(RUN) patch --weights baseline/model.onnx --data both.yaml --steps 2000 --seed 11 --target-px 50:190 --out general.png
$(WORK)/moving.png: $(WORK)/general.png $(WORK)/moving.yaml
	$(RUN) patch --weights baseline/model.onnx --data moving.yaml --start general.png --steps 2400 --seed 12 --target-px 38:130 --out moving.png
$(WORK)/static.png: $(WORK)/general.png $(WORK)/static.yaml
	$(RUN) patch --weights baseline/model.onnx --data static.yaml --start general.png --steps 1600 --seed 13 --target-px 90:220 --out static.png
$(WORK)/car.png: $(WORK)/moving.png $(WORK)/car.yaml
	$(RUN) patch --weights baseline/model.onnx --data car.yaml --start moving.png --steps 2000 --seed 14 --target-px 34:105 --out car.png

# Ad_YOLO+ trains on two patches of its own, and never on one that it is tested with.
$(WORK)/training-%.png: $(WORK)/second/recipe.json
	$(RUN) patch --weights second/model.onnx --data far --steps 1200 --seed $* --out training-$*.png
$(WORK)/plus/recipe.json: $(BASELINE) $(WORK)/training-1.png $(WORK)/training-2.png
	$(RUN) train --method ad-yolo-plus --weights baseline/model.pt --data both.yaml --patch training-1.png training-2.png --steps 1300 --out plus
$(WORK)/plus-start.png: $(WORK)/plus/recipe.json
	$(RUN) patch --weights plus/model.onnx --data both.yaml --steps 1400 --seed 21 --target-px 75:220 --out plus-start.png
$(WORK)/plus.png: $(WORK)/plus-start.png
	$(RUN) patch --weights plus/model.onnx --data both.yaml --start plus-start.png --rate 0.025 --steps 1500 --seed 22 --target-px 75:220 --out plus.png
