import pytest

from turnfleet_broker.errors import ConfigError
from turnfleet_worker.prompt import skills
from turnfleet_worker.prompt.skills import Skill, load_skills

REFUNDS = "---\nname: refunds\ndescription: |\n  How to\n  refund.\nlicense: MIT\n---\nAsk first.\n"


def test_a_skill_loads_from_its_file_its_folder_or_the_folder_above(write, tmp_path):
    file = write("refunds/SKILL.md", REFUNDS)
    write("refunds/references/policy.md", "\ufeff30 days\r\n")
    write("README.md", "Not a skill")
    expected = (Skill("refunds", "How to refund.", "Ask first.", {"references/policy.md": "30 days\n"}),)
    assert load_skills(file) == load_skills(str(file.parent)) == load_skills(tmp_path) == expected


def test_skills_are_sorted_and_named_after_their_folder_by_default(write, tmp_path, caplog):
    write("a/SKILL.md", REFUNDS)
    write("billing/skill.md", "---\ndescription: Bills\n---\n")
    write("misnamed/SKILL.md.txt", REFUNDS)
    assert [each.name for each in load_skills(tmp_path, Skill("code", "d", ""))] == ["billing", "code", "refunds"]
    assert [record.folder for record in caplog.records] == [str(tmp_path / "misnamed")]


def test_binary_hidden_and_generated_files_are_skipped(write):
    for name in (".env", ".git/config", "node_modules/a.js", "scripts/run.py"):
        write(name, "text")
    write("logo.png", b"\x89PNG" + bytes(2 * skills.MAX_FILE_CHARACTERS))
    write("zeros.bin", bytes(8))
    assert list(load_skills(write("SKILL.md", REFUNDS))[0].files) == ["scripts/run.py"]


def test_a_mounted_config_map_loads(write, tmp_path):
    write("..2027/SKILL.md", REFUNDS)
    write("..2027/references/a.md", "A")
    (tmp_path / "..2027/references/again").symlink_to(".")
    (tmp_path / "..data").symlink_to("..2027")
    for name in ("SKILL.md", "references"):
        (tmp_path / name).symlink_to(f"..data/{name}")
    assert load_skills(tmp_path)[0].files == {"references/a.md": "A"}


@pytest.mark.parametrize("target", ["outside", "outside/secret.md"])
def test_no_link_may_lead_out(write, tmp_path, target):
    write("outside/secret.md", "secret")
    file = write("refunds/SKILL.md", REFUNDS)
    (file.parent / "link").symlink_to(tmp_path / target)
    with pytest.raises(ConfigError, match="refunds/link: it is a link that leads out"):
        load_skills(file)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("SKILL.md", "# Refunds", "must begin with front matter"),
        ("SKILL.md", "---\nname: a\n---\n", "needs a description"),
        ("SKILL.md", "---\nname: a/b\ndescription: d\n---\n", "name must be"),
        ("SKILL.md", "---\nname: a\ndescription: {a: b}\n---\n", "description must be text"),
        ("SKILL.md", f"---\nname: a\ndescription: {'d' * 1025}\n---\n", "the limit is 1,024"),
        ("notes.md", "café".encode("cp1252"), "save it as UTF-8"),
        ("data.csv", "x" * (skills.MAX_FILE_CHARACTERS + 1), "over 1,000,000 characters"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_broken_file_is_named_with_the_cause(write, tmp_path, name, content, cause):
    write("SKILL.md", REFUNDS)
    file = write(name, content)
    with pytest.raises(ConfigError, match=f"^{file}: .*{cause}"):
        load_skills(tmp_path)


@pytest.mark.parametrize("limit", ["MAX_ENTRIES", "MAX_SKILL_CHARACTERS"])
def test_a_whole_skill_is_bounded(write, monkeypatch, limit):
    monkeypatch.setattr(skills, limit, 2)
    write("a/b.md", "text")
    with pytest.raises(ConfigError, match="over 2 "):
        load_skills(write("SKILL.md", REFUNDS))


def test_duplicates_name_both_files(write, tmp_path):
    first, second = write("a/SKILL.md", REFUNDS), write("b/SKILL.md", REFUNDS)
    with pytest.raises(ConfigError, match=f"two skills are named 'refunds': in {first} and in {second}"):
        load_skills(tmp_path)


def test_sources_without_a_skill_are_refused(tmp_path):
    for source, cause in [(tmp_path, "expected a SKILL.md"), (tmp_path / "x", "no such file"), (3, "not 3")]:
        with pytest.raises(ConfigError, match=cause):
            load_skills(source)


@pytest.mark.parametrize("files", [{"../a": ""}, {"/a": ""}, {"a": b""}, ["a"]])
def test_a_skill_made_in_code_is_checked(files):
    with pytest.raises(ConfigError, match=r"^skill 'a': "):
        Skill("a", "d", "body", files)
