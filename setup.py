"""One description for pip and for colcon, which reads this file and not pyproject.toml."""

from pathlib import Path

from setuptools import find_packages, setup

NAME = "ad_yolo_ros"
HAS_ROS_WHEELS = "sys_platform == 'linux' and platform_machine == 'x86_64'"


def shared(folder: Path) -> tuple[str, list[str]]:
    return f"share/{NAME}/{folder}", sorted(str(path) for path in folder.iterdir() if path.is_file())


setup(
    name=NAME,
    version="0.1.0",
    description="Show, measure and defeat adversarial patches in a camera-based follower.",
    license="AGPL-3.0-only",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["py.typed"], f"{NAME}.report": ["templates/*.html"], f"{NAME}.detect": ["check_frames/*.jpg"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"lib/{NAME}", ["resource/ad-yolo"]),  # where `ros2 run` looks
        *map(shared, [Path("launch"), Path("config"), *sorted(filter(Path.is_dir, Path("models").iterdir()))]),
    ],
    entry_points={"console_scripts": [f"ad-yolo = {NAME}.cli.main:main"]},
    install_requires=[
        "av>=14.1,<19",  # 19 drops metadata_errors, without which the others refuse a tag that is not UTF-8
        "filelock>=3.12",
        "jinja2>=3.0",
        "lz4>=4.0",
        "matplotlib>=3.6",
        "mcap>=1.2",
        "msgpack>=1.0",
        "numpy>=1.21.5",
        "onnx>=1.16",
        "onnxruntime>=1.18",
        "opencv-python-headless>=4.8",
        "openvino>=2026.5; python_version >= '3.11' and platform_machine == 'x86_64'",
        # Older ones ignore the switch that turns telemetry off.
        "openvino-telemetry>=2026.5.0; python_version >= '3.11' and platform_machine == 'x86_64'",
        "panda3d>=1.10.14,<1.11",
        "pillow>=9.1",
        "psutil>=5.9",
        "pycocotools>=2.0.8",
        "pydantic>=2.6",
        "pyyaml>=5.4",
        "rosbags>=0.11",
        "tqdm>=4.60",
        "zstandard>=0.19",
    ],
    extras_require={
        # For a machine without ROS. On a robot, rclpy comes from the ROS install.
        "ros": [
            f"ros-jazzy-rclpy[fastrtps]==7.1.6; {HAS_ROS_WHEELS}",
            *(f"ros-jazzy-{name}-msgs; {HAS_ROS_WHEELS}" for name in ("diagnostic", "geometry", "sensor", "std")),
        ],
        # TensorRT itself comes with JetPack, or from `pip install tensorrt`.
        "tensorrt": ["cuda-python>=12.6.1"],
        "cluster": ["distributed>=2024.5"],
        # Before torch 2.6, loading a checkpoint can run code.
        "train": [
            "onnx2torch>=1.5.15",
            "scipy>=1.9",
            "timm>=1.0.15",
            "torch>=2.6",
            "torchvision",
            "transformers>=5.0",
            "ultralytics-opencv-headless>=8.4.190,<8.5",
        ],
        "test": [
            "build",
            "distributed",
            "hypothesis",
            "import-linter>=2.18",
            "mypy",
            "onnxslim",
            "pypdf",
            "pytest",
            "pytest-xdist",
            "ruff",
            "types-PyYAML",
            "uv",
        ],
    },
)
