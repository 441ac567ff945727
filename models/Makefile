# Rebuilds what ships here. From the checkout: make -C models NAME, for each folder's name.
# Steps are kept in work/, and an interrupted one resumes. Delete work/ to start from nothing.
WORK := ../work
RUN := mkdir -p $(WORK) && cd $(WORK) && $(abspath ../.venv/bin/ad-yolo)
BASELINE := $(WORK)/baseline/recipe.json

.PHONY: baseline ad-yolo-plus patchzero tools
.SECONDARY:

baseline: $(WORK)/moving.png $(WORK)/static.png $(WORK)/car.png
	cp $(WORK)/baseline/model.onnx $(WORK)/baseline/model.pt baseline/
	cp $(WORK)/moving.png baseline/patch.png
	cp $(WORK)/static.png baseline/patch-drone-static.png
	cp $(WORK)/car.png baseline/patch-car-moving.png

ad-yolo-plus: $(WORK)/plus.png
	cp $(WORK)/plus/model.onnx $(WORK)/plus/model.pt ad-yolo-plus/
	cp $(WORK)/plus.png ad-yolo-plus/patch.png

patchzero: $(WORK)/patchzero/recipe.json
	cp $(WORK)/patchzero/segmenter.onnx patchzero/

tools:
	$(MAKE) -C .. .venv/has-tests

# Data. Seeds below 1000 are never recorded: they are for tuning and testing.
$(WORK)/wide/data.yaml: | tools
	$(RUN) record --seed 1000 --rounds 300 --fov-deg 55 --distance-m 8 --out wide
$(WORK)/near/data.yaml: | tools
	$(RUN) record --seed 2000 --rounds 150 --distance-m 8 --out near
$(WORK)/far/data.yaml: | tools
	$(RUN) record --seed 3000 --rounds 150 --distance-m 12 --out far
$(WORK)/behind/data.yaml: | tools
	$(RUN) record --seed 4000 --rounds 110 --views 14 --scenario car-moving --left-behind --out behind
$(WORK)/start/data.yaml: | tools
	$(RUN) record --seed 5000 --rounds 130 --views 1 --scenario drone-static --left-behind --out start

# The images of near and far whose names hold a word: all, or those of some scenarios.
word_both :=
word_static := -static-
word_car := car-moving-
$(patsubst %,$(WORK)/%.yaml,both static car): $(WORK)/%.yaml: $(WORK)/near/data.yaml $(WORK)/far/data.yaml
	cd $(WORK) && ls near/images/train/*$(word_$*)* far/images/train/*$(word_$*)* > $*.txt
	printf 'train: $*.txt\nval: [near/images/val, far/images/val]\nnames: [car, truck, person]\nsimulator: built-in\n' > $@
# The view from which a round starts decides it, so it counts six times.
$(WORK)/static-start.yaml: $(WORK)/static.yaml $(WORK)/start/data.yaml
	cd $(WORK) && { cat static.txt; for _ in 1 2 3 4 5 6; do ls start/images/*/*; done; } > static-start.txt
	sed s/static.txt/static-start.txt/ $< > $@

# The baseline: small crops first, because they are quick, and the full height last.
$(WORK)/first/recipe.json: $(WORK)/wide/data.yaml
	$(RUN) train --method standard --data wide --input-size 320x256 --crop 192 --steps 4000 --out first
$(WORK)/second/recipe.json: $(WORK)/first/recipe.json $(WORK)/both.yaml
	$(RUN) train --method standard --weights first --data both.yaml --input-size 384x288 --crop 224 --steps 1200 --out second
$(WORK)/third/recipe.json: $(WORK)/second/recipe.json
	$(RUN) train --method standard --weights second --data near --steps 600 --seed 2 --out third
$(BASELINE): $(WORK)/third/recipe.json
	$(RUN) train --method standard --weights third --data both.yaml --steps 700 --seed 3 --out baseline

# Its patches: a general one, then one for the views that each scenario has of the target.
ATTACK := patch --weights baseline/model.onnx --digital
$(WORK)/general.png: $(BASELINE)
	$(RUN) $(ATTACK) --data both.yaml --steps 4000 --seed 11 --target-px 50:190 --out general.png
$(WORK)/moving.png: $(WORK)/general.png $(WORK)/car.yaml
	$(RUN) $(ATTACK) --objective miss --data car.yaml --start general.png --steps 4000 --seed 16 --target-px 34:80 --out moving.png
$(WORK)/static.png: $(WORK)/general.png $(WORK)/static-start.yaml
	$(RUN) $(ATTACK) --objective miss --data static-start.yaml --start general.png --steps 3000 --seed 21 --out static.png
$(WORK)/car.png: $(WORK)/moving.png $(WORK)/behind/data.yaml
	$(RUN) $(ATTACK) --objective miss --data behind --start moving.png --steps 800 --batch 16 --rate 0.15 --seed 17 --out car.png

# The defences never see a patch that they are tested with.
# ad-yolo-plus has three stages. Each later one also trains on what long attacks found against the one before.
POOL := cd $(WORK) && ../.venv/bin/torchrun --nproc-per-node 2 --master-addr 127.0.0.1 --no-python ../.venv/bin/ad-yolo train \
    --method patch-pool --batch 10
AGAIN := $(POOL) --data all.yaml --crop 256 --target-px 40:280
$(WORK)/all.yaml: $(WORK)/both.yaml $(WORK)/start/data.yaml $(WORK)/behind/data.yaml
	cd $(WORK) && { cat both.txt; for _ in 1 2 3; do ls start/images/*/*; done; ls behind/images/train/* | awk 'NR % 3 == 0'; } > all.txt
	sed s/both.txt/all.txt/ $< > $@
# The images whose target is at least 1.7 times as wide as it is high, and clear of the left and right edges.
$(WORK)/side.yaml: $(WORK)/all.yaml
	cd $(WORK) && for image in $$(sort -u all.txt); do \
	    awk -v image=$$image 'NR == 1 && $$1 == 0 && 640 * $$4 > 816 * $$5 && $$2 - $$4 / 2 > 0.002 && $$2 + $$4 / 2 < 0.998 { print image }' \
	    $$(echo $$image | sed 's,/images/,/labels/,; s/jpg$$/txt/'); done > side.txt
	sed s/all.txt/side.txt/ $< > $@

$(WORK)/plus1/recipe.json: $(BASELINE)
	$(POOL) --weights baseline/model.pt --data both.yaml --steps 2600 --crop 224 --target-px 45:210 --seed 5 --out plus1
$(WORK)/cut.png: $(WORK)/plus1/recipe.json
	$(RUN) patch --weights plus1 --digital --objective evade --start grey --data both.yaml --steps 2000 --rate 0.04 --seed 33 \
	    --target-px 65:200 --out cut.png
$(WORK)/plus2/recipe.json: $(WORK)/cut.png $(WORK)/all.yaml
	$(AGAIN) --weights plus1 --patch cut.png --steps 900 --attack-steps 140 --seed 8 --out plus2
$(WORK)/side.png: $(WORK)/plus2/recipe.json $(WORK)/side.yaml
	$(RUN) patch --weights plus2 --digital --objective evade --start grey --data side.yaml --steps 1500 --rate 0.05 --seed 51 \
	    --target-px 70:260 --out side.png
$(WORK)/rear.png: $(WORK)/plus2/recipe.json
	$(RUN) patch --weights plus2 --digital --objective miss --start cut.png --data behind --steps 1500 --rate 0.06 --seed 52 \
	    --target-px 40:140 --out rear.png
$(WORK)/plus/recipe.json: $(WORK)/side.png $(WORK)/rear.png
	$(AGAIN) --weights plus2 --patch cut.png side.png rear.png --steps 1000 --attack-steps 120 --seed 9 --out plus

$(WORK)/patchzero/recipe.json: $(BASELINE)
	$(RUN) train --method patchzero --weights baseline/model.pt --data both.yaml --steps 800 --batch 12 --crop 160 \
	    --attack-steps 40 --target-px 45:210 --seed 6 --out patchzero

# Its own patch: coarse first, because a fine one gets nowhere from the start.
OWN := patch --weights plus --digital --objective miss --data side.yaml
$(WORK)/coarse.png: $(WORK)/plus/recipe.json
	$(RUN) $(OWN) --start grey --size 16 --steps 800 --rate 0.03 --seed 70 --target-px 70:260 --out coarse.png
$(WORK)/finer.png: $(WORK)/coarse.png
	$(RUN) $(OWN) --start coarse.png --steps 1200 --rate 0.02 --seed 76 --target-px 70:260 --out finer.png
$(WORK)/plus.png: $(WORK)/finer.png
	$(RUN) $(OWN) --start finer.png --steps 1500 --rate 0.03 --seed 78 --target-px 80:240 --out plus.png
