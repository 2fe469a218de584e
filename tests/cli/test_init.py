import subprocess
import sys


async def test_the_starter_passes_its_own_test(cli):
    assert "cd 'my shop'" in (await cli.run("init", "my shop")).out
    command = [sys.executable, "-P", "-m", "pytest", "-W", "error"]
    cli.env["PYTEST_ADDOPTS"] = "-p no:cloudcoil -p no:faker -p no:schemathesis"  # slow, and not a user's
    tested = subprocess.run(command, cwd=cli.folder / "my shop", env=cli.env, capture_output=True, text=True)
    assert tested.returncode == 0, tested.stdout
    assert "1 passed" in tested.stdout


async def test_init_writes_nothing_if_one_of_its_files_exists(cli):
    mine = cli.folder / "test_agent.py"
    mine.write_text("mine")
    assert "test_agent.py already exists" in (await cli.run("init")).error_line
    assert list(cli.folder.iterdir()) == [mine]
    assert mine.read_text() == "mine"


async def test_init_leaves_a_projects_pytest_configuration_in_charge(cli):
    (cli.folder / "pyproject.toml").touch()
    assert (await cli.run("init")).status == 0
    assert {path.name for path in cli.folder.iterdir()} == {"pyproject.toml", "agent.py", "test_agent.py"}
