from dataclasses import make_dataclass

TextSubstitution = make_dataclass("TextSubstitution", ["text"])
