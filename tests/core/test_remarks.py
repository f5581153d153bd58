import pytest

from threadcrew.core.remarks import with_answers

ANSWER = "Renew the certificate first, then reload the proxy; the order matters because of OCSP."
REPORT = "The job is finished. " + "All of its parts were built and tested without trouble. " * 6


@pytest.mark.parametrize(
    ("remark", "last"),
    [
        (ANSWER, "I have noted that too."),
        (ANSWER, "That is in your file of notes now, so ask whenever you would like to hear it again."),
        (ANSWER, REPORT),
        (f"{ANSWER} Let me save that.", "Anything else?"),
        ("Port 8443.", "Saved."),
        ("Paris.", "I have put that in my notes."),
        ("Der Port ist 8443.", "Notiert."),
        ("I'll be brief: the port is 8443.", "Noted."),
        ("I should mention that the port is 8443.", "Anything else?"),
        ("The proxy listens on the port 8443 of this host.", "The proxy listens on the port 80 of this host."),
        ("It is 8443.", "Got it."),
        ("It is 8443.", "👍"),
        ("It is 8443.", "Hope that helps!"),
        ("It is 8443. Let me note that down.", REPORT),
        ("Like this:\n```\nport = 8443\n```", REPORT),
        ("I will not do that, as it would delete your data.", "Noted."),
        ("I'll need your account id to go on.", "Noted."),
        ("I'm seeing three failures, all from a stale token.", "Saved."),
        ("Running it twice corrupts the index.", "Saved."),
        ("Writing to /tmp is safe.", "Saved."),
        ("先更新证书，然后重新加载代理，顺序很重要。", "已记录。"),
    ],
)
def test_an_answer_beside_a_call_comes_before_the_last_message(remark, last):
    assert with_answers([remark], last) == f"{remark}\n\n{last}"


@pytest.mark.parametrize(
    ("remark", "last"),
    [
        ("Let me look.", ""),
        ("Sure! I'll check the proxy's configuration and the certificate for you.", "Done."),
        ("Checking the logs…", "Noted."),
        ("Checking whether the proxy is up.", "Done."),
        ("Of course! I can help with that. Let me look.", ""),
        ("Sure thing, opening the file now.", "Done."),
        ("Let me save that.", "Done."),
        ("To answer that, I need to read the configuration of the proxy.", "Port 8443."),
        ("Ich schaue mir zuerst die Konfiguration des Proxys an.", "Port 8443."),
        ("让我先查看一下配置文件，然后再回答你的问题。", "端口是8443。"),
        ("Found it.", "Port 8443."),
        ("Found it.", "It is auto-saved."),
        (f"{ANSWER} Let me fix that.", REPORT),
        (ANSWER, ANSWER),
        (ANSWER, "Because of OCSP, first renew the certificate and then reload the proxy."),
    ],
)
def test_commentary_and_what_is_said_again_are_left_out(remark, last):
    assert with_answers([remark], last) == last


def test_an_answer_is_given_once_however_often_it_was_written():
    assert with_answers([ANSWER, "Now let me save it.", ANSWER], "") == ANSWER
    assert with_answers([ANSWER], ANSWER[:27]) == ANSWER
