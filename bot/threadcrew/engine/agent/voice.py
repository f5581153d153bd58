"""Has a voice message transcribed, or tells the member that it was not heard."""

from threadcrew.core.errors import RunFailed
from threadcrew.core.incoming import Attachment
from threadcrew.core.posts import File, Post
from threadcrew.core.text import code
from threadcrew.core.tools import RunContext
from threadcrew.core.wrapping import wrap

from ..crew import Crew
from ..text import excerpts

_SUFFIXES = (".ogg", ".oga", ".opus", ".mp3", ".m4a", ".wav", ".flac")
_NOT_SET_UP = "The operator has not set up transcription (`tools.media.audio`)."


def is_audio(attachment: Attachment) -> bool:
    return attachment.media_type.startswith("audio/") or attachment.name.lower().endswith(_SUFFIXES)


async def heard(crew: Crew, caller: RunContext, recording: File, saved: str) -> str:
    audio, why = crew.settings.tools.media.audio, _NOT_SET_UP
    if audio.transcribers:
        try:
            words = await crew.models.transcribe(caller.agent, audio, recording, caller.meter)
        except RunFailed as failure:
            why = str(failure)
        else:
            about = f"{saved} What its sender says in it, transcribed:"
            return wrap("file", f"{about}\n{words[: excerpts.WHOLE_BYTES] or '(no words)'}", name=recording.name)
    with caller.owning() as run:
        if not run.parent:  # else the run that passed the file on has said so
            notice = Post(f"🎙️ {code(recording.name)} was not transcribed. {why}", reply_to=caller.request.message)
            crew.outbox.say(caller.request.place, notice, session=run.session)
    return wrap("file", f"{saved} It is audio, which was skipped. The member has been told.", name=recording.name)
