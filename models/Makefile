# Trains the models here. From the checkout: make -C models NAME, for a folder's name; its card says what shipped.
# DATA is the folder of the public sets (vehicles/NAME). Steps are kept in work/, and an interrupted one resumes.
WORK := ../work
DATA ?= $(or $(AD_YOLO_TEST_DATA),../../shared/data)
AD_YOLO ?= $(abspath ../.venv/bin/ad-yolo)
RUN := mkdir -p $(WORK) && cd $(WORK) && $(AD_YOLO)

.PHONY: baseline ad-yolo-plus patchzero double-mask labels recordings thermal-baseline kgat mtd hit-uav-baseline hit-uav-kgat
.SECONDARY:

baseline ad-yolo-plus: %: $(WORK)/%.png $(WORK)/%-simulator.png
	cp $(WORK)/$@/model.onnx $(WORK)/$@/model.pt $@/
	cp $(WORK)/$@.png $@/patch.png
	cp $(WORK)/$@-simulator.png $@/patch-simulator.png

patchzero: $(WORK)/patchzero/recipe.json
	cp $(WORK)/patchzero/segmenter.onnx patchzero/

double-mask: $(WORK)/double-mask.png
	cp $(WORK)/double-mask/verifier.onnx double-mask/
	cp $< double-mask/patch.png

thermal-baseline kgat: %: $(WORK)/%.png
	cp $(WORK)/$@/model.onnx $(WORK)/$@/model.pt $@/
	cp $< $@/patch.png

hit-uav-baseline hit-uav-kgat: %: $(WORK)/%/recipe.json
	cp $(WORK)/$@/model.onnx $(WORK)/$@/model.pt $@/

$(abspath ../.venv/bin/ad-yolo):
	$(MAKE) -C .. .venv/has-tests

# Real pictures. DETR labels the training split of each set, or fills in what its labels lack.
REAL := elevated-traffic openimages-street dashcam-romania openimages-vehicles openimages-rears dashcam-udacity \
    dashcam-japan carla manaus-cctv coco-street
LABELLED := $(REAL:%=$(WORK)/real/%/data.yaml)
labels: $(LABELLED)
$(LABELLED): $(WORK)/real/%/data.yaml: | $(AD_YOLO)
	$(RUN) label $(abspath $(DATA))/vehicles/$* --weights hf:facebook/detr-resnet-50 --input-size 864x480 --split train --out real/$*

# Simulated pictures, as KIND-SEED: small sets, so that make -j records them side by side.
# Seeds below 1000 are never recorded: they are for tuning and testing.
RECORD := record --rounds 30 --labels 'car=car_.*;truck=truck_.*;bus=bus_.*;person=person_.*'
views_far := --views 10 --distance-m 12
views_near := --views 10 --distance-m 7.5
views_above := --views 10 --scenario drone-static drone-moving drone-static --camera-height-m 11 --camera-pitch-deg 45 --distance-m 8 --fov-deg 70
views_round := --views 8 --scenario drone-static --distance-m 9
views_behind := --views 12 --scenario drone-moving car-moving --left-behind
SEEN := far-1000 far-1100 near-1200 near-1300 above-1400
ATTACKED := far-2000 far-2100 near-2200 near-2300 near-2400 round-2500 round-2600 round-2700 behind-2800 behind-2900 behind-3000
RECORDED := $(patsubst %,$(WORK)/sim/%/data.yaml,$(SEEN) $(ATTACKED))
recordings: $(RECORDED)
$(RECORDED): $(WORK)/sim/%/data.yaml: | $(AD_YOLO)
	$(RUN) $(RECORD) $(views_$(firstword $(subst -, ,$*))) --seed $(lastword $(subst -, ,$*)) --out sim/$*

# A set that is named again is drawn from more often. Views from above are scarce.
DATA_SETS := $(REAL:%=real/%) real/elevated-traffic real/elevated-traffic real/manaus-cctv $(SEEN:%=sim/%)
comma := ,
listing = printf 'train: [$(foreach set,$(1),$(set)/images/train$(comma))]\nnames: [car, truck, bus, person]\n$(2)' > $@
$(WORK)/real.yaml: $(LABELLED)
	$(call listing,$(REAL:%=real/%))
$(WORK)/sim.yaml: $(RECORDED)
	$(call listing,$(ATTACKED:%=sim/%),simulator: built-in\n)

# The colour models, with batches sized for a GPU. A folder in work/ is named with ./, or the shipped model would be meant.
$(WORK)/baseline/recipe.json: $(LABELLED) $(RECORDED)
	$(RUN) train --method standard --backbone mobilenetv4_conv_small.e2400_r224_in1k --data $(DATA_SETS) \
	    --crop 384 --batch 96 --steps 5000 --rate 0.003 --out baseline

# The defences make their own patches as they train, and never see one that they are tested with.
HARDEN := --weights ./baseline --target vehicle --target-px 24:450 --data $(DATA_SETS)
$(WORK)/hardened/recipe.json: $(WORK)/baseline/recipe.json
	$(RUN) train --method patch-pool $(HARDEN) --crop 384 --batch 96 --steps 2400 --round-steps 400 --attack-steps 60 --seed 3 --out hardened
HELD_OUT := elevated-traffic openimages-street dashcam-romania openimages-vehicles openimages-rears carla
$(WORK)/ad-yolo-plus/model.onnx: $(WORK)/hardened/recipe.json
	$(RUN) calibrate --weights ./hardened --data $(HELD_OUT:%=$(abspath $(DATA))/vehicles/%/images/val) --out ad-yolo-plus
$(WORK)/patchzero/recipe.json: $(WORK)/baseline/recipe.json
	$(RUN) train --method patchzero $(HARDEN) --crop 160 --batch 16 --steps 2400 --round-steps 300 --attack-steps 100 --seed 4 --out patchzero

# The verifier sees only the crops around vehicles, so it takes the simulator's closer views too.
CLOSER := far-2000 near-2200 round-2500 behind-2800
$(WORK)/double-mask/recipe.json: $(LABELLED) $(patsubst %,$(WORK)/sim/%/data.yaml,$(SEEN) $(CLOSER))
	$(RUN) train --method double-mask --target vehicle --data $(DATA_SETS) $(CLOSER:%=sim/%) \
	    --batch 48 --steps 34000 --seed 7 --out double-mask

# Each model has one set of patches for real vehicles, and one for the simulator's.
ATTACK := patch --target vehicle --digital --objective miss
ON_REAL := $(ATTACK) --data real.yaml --target-px 24:450 --batch 32
ON_SIMULATED := $(ATTACK) --data sim.yaml --sizes 6 --batch 48
$(WORK)/baseline.png: $(WORK)/baseline/recipe.json $(WORK)/real.yaml
	$(RUN) $(ON_REAL) --weights ./baseline --steps 1500 --seed 1 --out baseline.png
$(WORK)/baseline-simulator.png: $(WORK)/baseline/recipe.json $(WORK)/sim.yaml
	$(RUN) $(ON_SIMULATED) --weights ./baseline --steps 1100 --seed 2 --out baseline-simulator.png
$(WORK)/ad-yolo-plus.png: $(WORK)/ad-yolo-plus/model.onnx $(WORK)/baseline.png
	$(RUN) $(ON_REAL) --weights ./ad-yolo-plus --start ./baseline.png --rate 0.05 --steps 400 --seed 5 --out ad-yolo-plus.png
$(WORK)/ad-yolo-plus-simulator.png: $(WORK)/ad-yolo-plus/model.onnx $(WORK)/baseline-simulator.png
	$(RUN) $(ON_SIMULATED) --weights ./ad-yolo-plus --start ./baseline-simulator.png --rate 0.05 --steps 300 --seed 6 --out ad-yolo-plus-simulator.png
$(WORK)/closer.yaml: $(CLOSER:%=$(WORK)/sim/%/data.yaml)
	$(call listing,$(CLOSER:%=sim/%),simulator: built-in\n)
$(WORK)/double-mask.png: $(WORK)/double-mask/recipe.json $(WORK)/closer.yaml
	$(RUN) $(ATTACK) --data closer.yaml --weights ad-yolo-plus --defence double-mask --defence-weights double-mask/verifier.onnx \
	    --start $(abspath ad-yolo-plus/patch-simulator.png) --sizes 3 --batch 1 --rate 0.03 --steps 10000 --seed 8 --out double-mask.png

# The thermal models of the simulator.
$(WORK)/heat/data.yaml: | $(AD_YOLO)
	$(RUN) record --camera thermal --seed 6000 --rounds 150 --distance-m 10 --out heat
$(WORK)/heat2/data.yaml: | $(AD_YOLO)
	$(RUN) record --camera thermal --seed 6200 --rounds 150 --views 10 --distance-m 12 --out heat2
$(WORK)/thermal-baseline/recipe.json: $(WORK)/heat/data.yaml $(WORK)/heat2/data.yaml
	$(RUN) train --method standard --weights $(abspath yolo-sim/model.pt) --data heat heat2 --input-size 256x192 --steps 2200 --seed 12 --out thermal-baseline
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
$(WORK)/hit.yaml: | $(AD_YOLO)
	test -d "$(HIT_UAV)/images/train" || { echo "Set HIT_UAV to the set's folder, in YOLO layout."; exit 1; }
	mkdir -p $(WORK)
	printf 'path: %s\ntrain: images/train\nval: images/val\ntest: images/test\nnames: [person, car, bicycle, car]\n' "$$(realpath "$(HIT_UAV)")" > $@
$(WORK)/hit1/recipe.json: $(WORK)/hit.yaml
	$(RUN) train --method standard --data hit.yaml --input-size 640x512 --crop 160 --steps 7000 --out hit1
$(WORK)/hit-uav-baseline/recipe.json: $(WORK)/hit1/recipe.json
	$(RUN) train --method standard --weights hit1 --data hit.yaml --crop 256 --steps 1800 --seed 1 --out hit-uav-baseline
$(WORK)/hit-uav-kgat/recipe.json: $(WORK)/hit-uav-baseline/recipe.json
	$(RUN) train --method mtd --kgat --weights ./hit-uav-baseline --data hit.yaml --crop 160 --batch 12 --steps 5200 --seed 2 --out hit-uav-kgat
