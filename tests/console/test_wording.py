import pytest

from trainshed.console.wording import without_commands
from trainshed.diagnosis.causes import CAUSES
from trainshed.spec.errors import TrainshedError


@pytest.mark.parametrize(
    ("cause", "ending"),
    [
        ("unknown", "Read the whole output in the tab “Logs”."),
        ("signal", "see the tab “Resources”."),
        ("invalid_setting", "Then run it again with “Resubmit”, where its settings can be changed."),
        ("model_gated", "store your token on the page “Secrets”, and add `secrets: {HF_TOKEN: NAME}`."),
    ],
)
def test_advice_names_the_consoles_own_parts(cause, ending):
    assert without_commands(CAUSES[cause].advice[0]).endswith(ending)


def test_a_refusal_names_a_page_or_a_button(site):
    def refusal(action, *arguments, **options):
        with pytest.raises(TrainshedError) as caught:
            action(*arguments, **options)
        return without_commands(caught.value.message)

    client, job = site.client, site.submit("sleep 1000")
    assert refusal(client.jobs.get, "nothing") == "There is no job 'nothing'."
    assert refusal(client.registries.get, "nothing").endswith(" The page “Registries” shows them.")
    assert refusal(client.datasets.get, "nothing").endswith(" Add it on the page “Datasets”.")
    assert refusal(client.jobs.release, job.id).endswith(" Stop it first with “Stop”.")


def test_a_command_for_which_the_console_has_nothing_stays():
    message = "the engine is not built yet, which `trainshed engine install` on the server does"
    assert without_commands(message) == message
