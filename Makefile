PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PEER_PIP := .venv-peers/bin/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test soak docs lint jetson clean

demo: .venv/has-loop
	$(BIN)/ad-yolo demo $(ARGS)

# Tests of live nodes need the cores to themselves.
test: .venv/has-tests .venv-peers/has-peers
ifdef ARGS
	$(BIN)/python -m pytest $(ARGS)
else
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -m 'not live' --numprocesses auto --maxprocesses 4 --dist loadfile
	$(BIN)/python -m pytest -m live
endif

soak: .venv/has-tests
	$(BIN)/python test/soak.py 30
	$(BIN)/python test/long_replay.py 2000 20000

docs: .venv/has-loop
	$(BIN)/python -m ad_yolo_ros.cli.reference > docs/reference.md

lint: .venv/has-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# On the system's own NumPy, OpenCV, TensorRT and rclpy; see docs/gpu.md.
jetson:
	$(PYTHON) -m venv --system-site-packages .venv
	$(PIP) --no-deps --requirement config/jetson.txt .
	touch .venv/has-loop
	$(BIN)/ad-yolo doctor

# A sourced ROS install brings its own rclpy. With neither that nor a wheel, the demo runs in lockstep.
.venv/has-loop: setup.py
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	test -n "$$ROS_DISTRO" || $(PIP) --editable '.[ros]' || echo "No rclpy wheel could be installed here."
	touch $@

.venv/has-tests: .venv/has-loop
	$(PIP) --editable '.[train,test]'
	touch $@

# airsim and cv_bridge check our work from outside. They need NumPy 1 and replace msgpack, so they
# live apart. airsim's setup.py imports its own dependencies, so it is built beside them.
.venv-peers/has-peers: test/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	$(PEER_PIP) -r test/peers/requirements.txt
	$(PEER_PIP) --no-deps --no-build-isolation airsim==1.8.1
	touch $@

clean:
	rm -rf .venv .venv-peers build dist *.egg-info
