import os
import subprocess
import sys


def test_a_command_keeps_the_bytecode_of_what_it_imports_whatever_the_environment_says(tmp_path):
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPYCACHEPREFIX": str(tmp_path)}
    subprocess.run([sys.executable, "-m", "threadcrew", "usage", "--help"], env=env, capture_output=True, check=True)
    assert list(tmp_path.glob("**/threadcrew/cli/usage.*.pyc"))
