"""labcue demo"""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from labcue.cds.settings import load_settings
from labcue.cli.commands.options import Config, clock
from labcue.cli.output import terminal


def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="Of the page. Default: a free one.")] = 0,
    once: Annotated[bool, typer.Option("--once", help="Print the cards and exit.")] = False,
    save: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the patients and sample hook calls there, and exit.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a synthetic hospital's export there, and exit.")
    ] = None,
    table: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a synthetic table to train on there, and exit.")
    ] = None,
    config: Config = None,
) -> None:
    """Run synthetic patients through the real service, and serve a page that shows the cards."""
    from labcue.cli.demo.export import save_export
    from labcue.cli.demo.patients import PATIENTS
    from labcue.cli.demo.run import running_demo, save_samples
    from labcue.cli.demo.table import save_table

    console = terminal.console(piped_width=110)
    if export:
        save_export(export, clock())
        console.print(f"Wrote a synthetic export to {export}")
        return
    if table:
        save_table(table, clock())
        console.print(f"Wrote a synthetic table to {table}")
        return
    with running_demo(load_settings(config), port, clock, live=not (once or save)) as ehr:
        if save:
            save_samples(ehr, save, clock())
            console.print(f"Wrote synthetic patients to {save / 'patients'} and hook calls to {save / 'calls'}")
            return
        for patient in PATIENTS:
            console.rule(f"{patient.title} (synthetic)", align="left")
            console.print(patient.story)
            for service, cards in ehr.open_chart(patient.id).items():
                if not cards:
                    console.print(f"{service}: no card", style="dim")
                for card in cards:
                    console.print(terminal.card_panel(card["indicator"], card["summary"], card["detail"]))
            console.print()
        if not once:
            console.print(f"CDS Hooks service: {ehr.service_url}/cds-services")
            console.print(f"HL7 v2 by MLLP: 127.0.0.1 port {ehr.hl7_port}")
            console.print(f"Open {ehr.url}/ to see the cards as an EHR shows them. Send a result from there,")
            console.print(f"and see it on the worklist: {ehr.service_url}/?token={ehr.pages_token}", soft_wrap=True)
            look = f"LABCUE_DATABASE__URL=sqlite:///{ehr.database} labcue alerts"
            console.print(f"Its database lasts until it stops. To look into it: {look}", soft_wrap=True)
            console.print("Ctrl-C stops the demo.")
            with suppress(KeyboardInterrupt):
                threading.Event().wait()
