import pytest

from turnfleet_tools.workspace.shell import is_failure, is_read_only

READS = [
    "ls -la",
    "cat *.py | wc -l",
    "cd src && grep -rn 'a b' . 2>/dev/null | sort -n | uniq -c | head -5",
    'grep "end$" f; echo "a \\"b\\""',
    "(cd a; ls) || pwd\nls",
    "git status",
    "git -C sub log --oneline HEAD~3..HEAD 2>&1",
    "git branch -a",
    "find . -name '*.py' -type f",
    "sed -n '10,$p' f",
    "rg --pretty -g '*.py' x",
    "wc -l < notes.txt",
    "echo 'rm -rf $(x) > y'",
]
OTHERS = [
    "rm f",
    "ls; rm f",
    "ls && touch f",
    "ls\n\\rm f",
    "ls | cat | cat\nrm f >/dev/null",
    "ls\rrm f",
    "ls &",
    "ls > f",
    "ls >> f",
    "ls &> f",
    "ls >& f",
    "ls >/dev/null/../f",
    "cat <> f",
    "cat < /dev/tcp/localhost/1",
    "cat f | tee g",
    "cat <<END\n$(touch f)\nEND",
    "cat <(touch f)",
    "echo $(touch f)",
    'echo "`touch f`"',
    'echo "${x:=y}"',
    "echo $((x))",
    "$program",
    "./ls",
    "PATH=. ls",
    "ls() { rm f; }; ls",
    "find . -delete",
    "find . -de'le'te",
    "find . -del\\\nete",
    "find . -{delete,print}",
    "find . *",
    "find . >/dev/null -delete",
    "find . -exec rm {} +",
    "sort -no f g",
    "sort --out=f g",
    "uniq f g",
    "sed -i s/a/b/ f",
    "sed -n '1w f' g",
    "sed -n 1p -i f",
    "rg --pre ./x y",
    "git commit",
    "git branch new",
    "git -c core.pager=x log",
    "git diff --output=f",
    "xargs rm",
    "env rm f",
    "python -c pass",
    "echo 'open",
    "(" * 3000 + "ls" + " )" * 3000,
]


def test_commands_that_only_read():
    assert [command for command in READS if not is_read_only(command)] == []


def test_all_others_count_as_writes():
    assert [command for command in OTHERS if is_read_only(command)] == []


@pytest.mark.parametrize(
    ("command", "status", "failed"),
    [
        ("make", 0, False),
        ("make", 1, True),
        ("grep x f", 1, False),
        ("grep x f", 2, True),
        ("LC_ALL=C diff a b > patch", 1, False),
        ("git diff --quiet", 1, False),
        ("make | grep x", 1, False),
        ("cd src && grep x f", 1, False),
        ("[ -f x ]", 1, False),
        ("make && grep x f", 1, True),
        ("grep x f; make", 1, True),
        ("grep-like x", 1, True),
    ],
)
def test_which_statuses_are_failures(command, status, failed):
    assert is_failure(command, status) is failed
