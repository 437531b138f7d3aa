export const dynamic = "force-dynamic";

export async function GET() {
  const reply = await fetch("http://backend/");
  return new Response(await reply.text());
}
