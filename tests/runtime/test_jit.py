import ast
from pathlib import Path

import naze

ROOT = Path(naze.__file__).parent


def test_no_kernel_holds_a_constant_or_step_of_another_package():
    """Its cache is stamped with its own package only, and would keep the old one after a change."""
    compiled, foreign = 0, []
    for path in ROOT.rglob("*.py"):
        if "naze.runtime.jit" not in (source := path.read_text(encoding="utf-8")):
            continue
        nodes = list(ast.walk(ast.parse(source)))
        stamped = f"naze.{path.relative_to(ROOT).parts[0]}", "naze.runtime.jit"
        imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("naze")]
        names = {
            each.asname or each.name for node in imports if not node.module.startswith(stamped) for each in node.names
        }
        for function in nodes:
            if {"kernel", "step"} & set(map(ast.unparse, getattr(function, "decorator_list", ()))):
                compiled += 1
                used = {node.id for line in function.body for node in ast.walk(line) if isinstance(node, ast.Name)}
                foreign += [f"{path.name}: {name} in {function.name}" for name in used & names]
    assert compiled and not foreign
