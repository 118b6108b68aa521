"""`fedworth export`: a delivered model as ONNX."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedworth_cli.arguments.options import Json
from fedworth_cli.printing import output, results


def export(
    model: Annotated[Path, Argument(metavar="MODEL", help="A delivered model's file.")],
    out: Annotated[Path, Option(metavar="FILE", help="A new file, for the ONNX graph.")],
    as_json: Json = False,
) -> None:
    """Write a delivered model as ONNX, to run without fedworth.

    The graph has an input [rows, 1] for each raw column, by its name: a string for text, and else
    a double. A date is days since 1970, and a missing number is NaN.

    \b
    fedworth export model.safetensors --out model.onnx
    """
    results.check_writable({"--out": out})

    import fedworth

    trained = fedworth.load_model(model)
    content = trained.to_onnx()
    results.write(out, content)

    import onnx

    inputs = {column.name: column.kind for column in trained.encoding.schema.columns}
    outputs = [each.name for each in onnx.load_from_string(content).graph.output]
    lines = [
        f"The model is in {out}.",
        "Inputs: " + ", ".join(f"{name} ({kind})" for name, kind in inputs.items()),
        f"Outputs: {', '.join(outputs)}",
        *([f"Classes: {', '.join(trained.classes)}"] if trained.classes else []),
    ]
    document = {"file": str(out), "inputs": inputs, "outputs": outputs, "classes": trained.classes}
    output.answer("\n".join(lines), document, as_json)
