# Rebuilds what ships here. From the checkout: make -C models NAME, for each folder's name.
# Steps are kept in work/, and an interrupted one resumes. Delete work/ to start from nothing.
WORK := ../work
RUN := mkdir -p $(WORK) && cd $(WORK) && $(abspath ../.venv/bin/ad-yolo)
BASELINE := $(WORK)/baseline/recipe.json

.PHONY: baseline ad-yolo-plus patchzero thermal-baseline kgat mtd hit-uav-baseline hit-uav-kgat tools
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

thermal-baseline kgat: %: $(WORK)/%.png
	cp $(WORK)/$@/model.onnx $(WORK)/$@/model.pt $@/
	cp $< $@/patch.png

hit-uav-baseline hit-uav-kgat: %: $(WORK)/%/recipe.json
	cp $(WORK)/$@/model.onnx $(WORK)/$@/model.pt $@/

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
$(WORK)/more/data.yaml: | tools
	$(RUN) record --seed 7000 --rounds 240 --views 6 --scenario drone-static car-moving drone-static --distance-m 12 --out more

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
# ad-yolo-plus has five stages. Each later one also trains on what long attacks found against the one before.
POOL := cd $(WORK) && ../.venv/bin/torchrun --nproc-per-node 2 --master-addr 127.0.0.1 --no-python ../.venv/bin/ad-yolo train \
    --method patch-pool --batch 10
AGAIN := $(POOL) --data all.yaml --crop 256 --target-px 40:280
$(WORK)/all.yaml: $(WORK)/both.yaml $(WORK)/start/data.yaml $(WORK)/behind/data.yaml $(WORK)/more/data.yaml
	cd $(WORK) && { cat both.txt; for _ in 1 2 3; do ls start/images/*/*; done; ls behind/images/train/* | awk 'NR % 3 == 0'; ls more/images/train/*; } > all.txt
	sed s/both.txt/all.txt/ $< > $@
# The images whose target is this many times as wide as it is high, and clear of the left and right edges.
least_side := 1.7
least_broad := 2.1
$(WORK)/side.yaml $(WORK)/broad.yaml: $(WORK)/%.yaml: $(WORK)/all.yaml
	cd $(WORK) && for image in $$(sort -u all.txt); do \
	    awk -v image=$$image 'NR == 1 && $$1 == 0 && 640 * $$4 > 480 * $(least_$*) * $$5 && $$2 - $$4 / 2 > 0.002 && $$2 + $$4 / 2 < 0.998 { print image }' \
	    $$(echo $$image | sed 's,/images/,/labels/,; s/jpg$$/txt/'); done > $*.txt
	sed s/all.txt/$*.txt/ $< > $@
$(WORK)/sides-twice.yaml: $(WORK)/side.yaml
	cd $(WORK) && cat all.txt side.txt > sides-twice.txt
	sed s/side.txt/sides-twice.txt/ $< > $@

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
$(WORK)/plus3/recipe.json: $(WORK)/side.png $(WORK)/rear.png
	$(AGAIN) --weights plus2 --patch cut.png side.png rear.png --steps 1000 --attack-steps 120 --seed 9 --out plus3

SIDE := patch --digital --objective miss --data side.yaml
ALONE := train --method patch-pool --crop 256 --target-px 40:280
$(WORK)/gap1.png: $(WORK)/plus3/recipe.json
	$(RUN) $(SIDE) --weights plus3 --start grey --size 16 --steps 800 --rate 0.03 --seed 70 --target-px 70:260 --out gap1.png
$(WORK)/gap2.png: $(WORK)/gap1.png
	$(RUN) $(SIDE) --weights plus3 --start gap1.png --steps 1200 --rate 0.02 --seed 76 --target-px 70:260 --out gap2.png
$(WORK)/gap.png: $(WORK)/gap2.png
	$(RUN) $(SIDE) --weights plus3 --start gap2.png --steps 1500 --rate 0.03 --seed 78 --target-px 80:240 --out gap.png
$(WORK)/plus4/recipe.json: $(WORK)/gap.png $(WORK)/sides-twice.yaml
	$(RUN) $(ALONE) --weights plus3 --patch gap.png --data sides-twice.yaml --steps 3000 --attack-steps 120 --seed 10 --out plus4
$(WORK)/new1.png: $(WORK)/plus4/recipe.json
	$(RUN) $(SIDE) --weights plus4 --start grey --size 16 --steps 800 --rate 0.03 --seed 80 --target-px 70:260 --out new1.png
$(WORK)/new.png: $(WORK)/new1.png
	$(RUN) $(SIDE) --weights plus4 --start new1.png --steps 1600 --rate 0.025 --seed 81 --target-px 70:260 --out new.png
$(WORK)/quiet.png: $(WORK)/plus4/recipe.json
	$(RUN) patch --weights plus4 --digital --objective evade --data all.yaml --start grey --size 32 --steps 1200 --rate 0.04 --seed 82 \
	    --target-px 50:240 --out quiet.png
$(WORK)/further.png: $(WORK)/plus4/recipe.json
	$(RUN) $(SIDE) --weights plus4 --start gap.png --steps 2000 --rate 0.04 --seed 83 --target-px 80:240 --out further.png
$(WORK)/plus/recipe.json: $(WORK)/new.png $(WORK)/quiet.png $(WORK)/further.png
	$(RUN) $(ALONE) --weights plus4 --patch gap.png new.png quiet.png further.png --data all.yaml --steps 1000 --attack-steps 100 --seed 11 --out plus

$(WORK)/patchzero/recipe.json: $(BASELINE)
	$(RUN) train --method patchzero --weights baseline/model.pt --data both.yaml --steps 800 --batch 12 --crop 160 \
	    --attack-steps 40 --target-px 45:210 --seed 6 --out patchzero

# Its own patch: coarse first, and then again and again, because the loss stays flat for thousands of steps.
OWN := patch --weights plus --digital --objective miss --data broad.yaml
$(WORK)/own1.png: $(WORK)/plus/recipe.json $(WORK)/broad.yaml
	$(RUN) $(OWN) --start grey --size 16 --steps 800 --rate 0.03 --seed 90 --target-px 70:260 --out own1.png
$(WORK)/own2.png: $(WORK)/own1.png
	$(RUN) $(OWN) --start own1.png --steps 2000 --until-flat --rate 0.025 --seed 91 --target-px 70:260 --out own2.png
$(WORK)/own3.png: $(WORK)/own2.png
	$(RUN) $(OWN) --start own2.png --steps 2500 --rate 0.04 --seed 97 --target-px 80:240 --out own3.png
$(WORK)/own4.png: $(WORK)/own3.png
	$(RUN) $(OWN) --start own3.png --steps 2500 --rate 0.04 --seed 98 --target-px 80:240 --out own4.png
$(WORK)/plus.png: $(WORK)/own4.png
	$(RUN) $(OWN) --start own4.png --steps 2000 --rate 0.03 --seed 99 --target-px 80:240 --out plus.png

# The thermal models of the simulator. A folder in work/ is named with ./, or the shipped model would be meant.
$(WORK)/heat/data.yaml: | tools
	$(RUN) record --camera thermal --seed 6000 --rounds 150 --distance-m 10 --out heat
$(WORK)/heat2/data.yaml: | tools
	$(RUN) record --camera thermal --seed 6200 --rounds 150 --views 10 --distance-m 12 --out heat2
$(WORK)/thermal-baseline/recipe.json: $(WORK)/heat/data.yaml $(WORK)/heat2/data.yaml
	$(RUN) train --method standard --weights baseline --data heat heat2 --input-size 256x192 --steps 2200 --seed 12 --out thermal-baseline
MTD := train --method mtd --weights ./thermal-baseline --data heat heat2 --batch 12 --steps 1500 --seed 13
$(WORK)/kgat/recipe.json: $(WORK)/thermal-baseline/recipe.json
	$(RUN) $(MTD) --kgat --out kgat
mtd: $(WORK)/thermal-baseline/recipe.json
	$(RUN) $(MTD) --out mtd
seed_thermal-baseline := 14
seed_kgat := 15
$(WORK)/thermal-baseline.png $(WORK)/kgat.png: $(WORK)/%.png: $(WORK)/%/recipe.json
	$(RUN) patch --weights ./$* --data heat2 --digital --objective miss --size 32 --steps 1000 --seed $(seed_$*) --out $*.png

# Those of HIT-UAV. Its rare class other_vehicle counts as car.
$(WORK)/hit.yaml: | tools
	test -d "$(HIT_UAV)/images/train" || { echo "Set HIT_UAV to the set's folder, in YOLO layout."; exit 1; }
	mkdir -p $(WORK)
	printf 'path: %s\ntrain: images/train\nval: images/val\ntest: images/test\nnames: [person, car, bicycle, car]\n' "$$(realpath "$(HIT_UAV)")" > $@
$(WORK)/hit1/recipe.json: $(WORK)/hit.yaml
	$(RUN) train --method standard --data hit.yaml --input-size 640x512 --crop 160 --steps 7000 --out hit1
$(WORK)/hit-uav-baseline/recipe.json: $(WORK)/hit1/recipe.json
	$(RUN) train --method standard --weights hit1 --data hit.yaml --crop 256 --steps 1800 --seed 1 --out hit-uav-baseline
$(WORK)/hit-uav-kgat/recipe.json: $(WORK)/hit-uav-baseline/recipe.json
	$(RUN) train --method mtd --kgat --weights ./hit-uav-baseline --data hit.yaml --crop 160 --batch 12 --steps 5200 --seed 2 --out hit-uav-kgat
